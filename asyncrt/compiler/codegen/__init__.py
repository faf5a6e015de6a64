"""Python source for a plan: one function for a flat plan, and one for each segment of any other."""
