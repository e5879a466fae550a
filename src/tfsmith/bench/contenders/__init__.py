"""What runs inside a contender's process, which child_script.py starts.

All but library_script.py is shipped to the user's interpreter, and keeps to Python 3.6.
"""
