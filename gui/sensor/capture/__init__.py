"""Recording a sensor log from a serial port."""
