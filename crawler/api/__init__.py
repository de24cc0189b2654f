"""The library. crawl.py has the public class, and the other files do the work of its methods."""
