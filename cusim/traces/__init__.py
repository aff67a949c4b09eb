"""Reading and writing rocprofv3 thread traces."""
