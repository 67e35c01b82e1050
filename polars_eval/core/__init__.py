"""The rules that hold everywhere: columns, labels, guards, arithmetic, slices and limits."""
