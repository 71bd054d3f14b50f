"""Looks inside a CTest test that is a whole test program, whose exit status says too little.

It reads the output, which shows through any wrapper script or launcher.
"""
