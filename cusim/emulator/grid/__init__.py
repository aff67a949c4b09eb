"""Running the address arithmetic of a kernel for all workgroups at once, as arrays."""
