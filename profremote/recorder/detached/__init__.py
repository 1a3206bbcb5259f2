"""Jobs for Ansible, whose tasks come and go while a recording needs a controller that stays.

A job is a process on the host that takes the controller's place towards the recorder. It pauses
at each stage until a task asks for a later one, and winds up when no task has come for too long.

Of the rest of `recorder`, imports only `local`.
"""
