"""From a network and a sample file to each site's folder."""
