"""Which labels are right, given noisy clicks."""
