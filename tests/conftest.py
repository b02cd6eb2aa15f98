import os

os.environ["PINN_CACHE"] = "0"  # here and in child processes, leave the user's cache alone
