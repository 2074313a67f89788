greeting: Velkommen til %{shop}!
unknown: Jeg kan hjelpe med åpningstider, retur og frakt.
hours:
  words: åpen åpn steng
  answer: Vi har åpent fra %{opens} til %{closes}.
returns:
  words: retur bytt refu
  answer:
    zero: Vi tar dessverre ikke imot returer.
    one: Du kan returnere varer innen én dag.
    other: Du kan returnere varer innen %{count} dager.
shipping:
  words: frakt lever porto
  answer: Frakten er gratis fra %{amount} %{currency}.
