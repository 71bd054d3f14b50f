"""The shared types. Each folder holds those of the package that it is named after.

Only `digest` and `launch/kpack` read files, since ringcheck and its ranks must do that alike.
"""
