"""Lazy tensor expressions over strided views, and the steps that compute them. Nothing here knows TOSA's operators."""
