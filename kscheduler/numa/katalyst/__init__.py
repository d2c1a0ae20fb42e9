"""What Katalyst's node daemon admits, and which of its zones may be lent out."""
