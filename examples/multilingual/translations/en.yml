greeting: Welcome to %{shop}!
unknown: I can help with opening hours, returns and shipping.
hours:
  words: open close hour
  answer: We are open from %{opens} to %{closes}.
returns:
  words: return refund exchange
  answer:
    zero: Sorry, we do not take returns.
    one: You can return an item within one day.
    other: You can return an item within %{count} days.
shipping:
  words: ship deliver postage
  answer: Shipping is free from %{amount} %{currency}.
