"""RIAL and DIAL (Foerster et al. 2016, arXiv 1605.06676): teams that learn what to say."""
