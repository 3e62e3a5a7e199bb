"""Runs a sample of kernels on the target that it is given, for a sanitizer to watch."""

import sys

from helpers.bound_schedules import KERNELS, check
from helpers.matrix_products import PRODUCTS

CASES = KERNELS | PRODUCTS
for case in CASES.values():
    check(*case(), sys.argv[1])
print(f"{len(CASES)} kernels are right")
