greeting: Bienvenue chez %{shop} !
unknown: Je peux vous renseigner sur les horaires, les retours et la livraison.
hours:
  words: ouvert ouvr ferm horaire
  answer: Nous sommes ouverts de %{opens} à %{closes}.
returns:
  words: retour rembours échang
  answer:
    zero: Nous n’acceptons malheureusement pas les retours.
    one: Vous avez un jour pour retourner un article.
    other: Vous avez %{count} jours pour retourner un article.
shipping:
  words: livr expédi
  answer: La livraison est gratuite dès %{amount} %{currency}.
