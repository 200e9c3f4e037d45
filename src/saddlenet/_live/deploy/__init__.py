"""`saddlenet deploy`: from some flags and a sample of rows to a folder for each site.

`sample` fixes what all sites agree on, and `sites` what each has of its own. `existing` says what
stays of a deployment that is there. `folders` puts these together, and `notice` says in words what
will leave each site.
"""
