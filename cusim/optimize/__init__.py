"""Making a kernel faster: advice on one, sweeps over many, and the search for a schedule."""
