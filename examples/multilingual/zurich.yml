shop: Papeterie Zürich
policies:
  closes: 18:30
  return_days: 30
  currency: CHF
