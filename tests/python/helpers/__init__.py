"""What several test files share: references, sample programs and ways to run them."""
