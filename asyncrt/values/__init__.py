"""What flows through a program: async values, chains, errors and tensors."""
