module wires

go 1.19
