"""A reader sees only what the server would show that reader now.

No access list is copied. A reader signs in (sign_ins.py), and each record is opened on its server
as that reader before it is shown (sight.py).
"""
