"""Text on its way out: numbers and names made fit to print, and personal data masked."""
