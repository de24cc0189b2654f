#!lua
-- Redis refuses to start such a script while it is full.
return 1
