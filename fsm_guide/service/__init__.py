"""Compiling for servers: in other processes, once for each constraint, and kept in memory."""
