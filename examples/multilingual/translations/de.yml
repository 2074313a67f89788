greeting: Willkommen bei %{shop}!
unknown: Ich helfe bei Öffnungszeiten, Rückgabe und Versand.
hours:
  words: öffn geöffnet offen schlie
  answer: Wir haben von %{opens} bis %{closes} Uhr geöffnet.
returns:
  words: rückgabe zurück umtausch
  answer:
    zero: Leider nehmen wir nichts zurück.
    one: Sie können Artikel innerhalb eines Tages zurückgeben.
    other: Sie können Artikel innerhalb von %{count} Tagen zurückgeben.
shipping:
  words: versand liefer porto
  answer: Ab %{amount} %{currency} ist der Versand kostenlos.
