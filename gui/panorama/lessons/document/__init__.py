"""The lessons of Understand GLDL. Each turns boxes into a slide: drawings, a chart and some words."""
