"""The lessons of Understand GLDL. Each turns boxes into its content: figures, a chart and some text."""
