"""What the add-on puts into other projects, since their spiders were written for one process."""
