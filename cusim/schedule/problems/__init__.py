"""What a scenario can compute: each kind of problem's sizes, its tensors, and the steps that only it has."""
