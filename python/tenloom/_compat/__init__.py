"""What only programs written for earlier generations of Apache TVM need."""
