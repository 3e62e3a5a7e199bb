import os

# Before Tenloom is imported: verify the IR after every pass.
os.environ.setdefault("TENLOOM_DEBUG", "verify")
os.environ["TENLOOM_CACHE"] = "off"
