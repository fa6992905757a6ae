"""The pure core: blocks of events in, estimates out. It opens no file and reads no clock."""
