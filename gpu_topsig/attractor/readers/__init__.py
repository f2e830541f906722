"""Clips of motion capture, in the formats that people have.

`clips` finds them, and has the table of formats. `bvh` and `amc` store the angles of `bones`.
`c3d`, `marker_tables` (TRC and Vicon), `plain_tables` (other CSV) and `npy` store the positions of `markers`.
"""
