"""The plan: what a graph computes, as immutable records over strided views. It knows no CPU and no TOSA operator."""
