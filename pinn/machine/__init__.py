"""What depends on the hardware: devices, compilation and dense algebra."""
