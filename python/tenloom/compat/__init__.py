"""What only programs written for Apache TVM need."""
