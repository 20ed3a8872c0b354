"""What a network is: its schema, and the QoS and radio tables of 3GPP."""
