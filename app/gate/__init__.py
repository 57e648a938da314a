"""What every request passes through: who may call, and what is recorded of the call."""
