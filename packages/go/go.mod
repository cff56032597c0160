module clattering

go 1.21
