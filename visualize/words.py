"""The diagrams' own words in each language, and users' text made fit to show."""

from __future__ import annotations

import re

from graphflow.graph.text import Label, locale_fallbacks

_LANGUAGES = ("en", "de", "fr", "it")
_WORDS = {
    "start": ("start", "Start", "début", "inizio"),
    "end": ("end", "Ende", "fin", "fine"),
    "step": ("step", "Schritt", "étape", "passo"),
    "llm": ("model call", "Modellaufruf", "appel du modèle", "chiamata al modello"),
    "tool": ("tool", "Werkzeug", "outil", "strumento"),
    "agent": ("agent", "Agent", "agent", "agente"),
    "subgraph": ("sub-graph", "Teilgraph", "sous-graphe", "sottografo"),
    "code": ("code", "Code", "code", "codice"),
    "human": ("waits for an answer", "wartet auf Antwort", "attend une réponse", "attende una risposta"),
    "control": ("control", "Steuerung", "contrôle", "controllo"),
    "hub": ("any to any", "jeder an jeden", "de chacun à chacun", "da ognuno a ognuno"),
    "more": ("{} more nodes", "{} weitere Knoten", "{} autres nœuds", "altri {} nodi"),
    "flow": ("event", "Ereignis", "événement", "evento"),
    "fanout": ("fan-out", "Auffächerung", "répartition", "distribuzione"),
    "join": ("join", "Zusammenführung", "jonction", "unione"),
    "loop": ("loop", "Schleife", "boucle", "ciclo"),
    "call": ("call and result", "Aufruf und Ergebnis", "appel et résultat", "chiamata e risultato"),
    "transfer": ("transfer", "Übergabe", "transfert", "trasferimento"),
    "escalation": ("escalation", "Eskalation", "escalade", "escalation"),
    "error": ("error", "Fehler", "erreur", "errore"),
    "recovery": ("recovery", "Ausweichpfad", "reprise", "ripristino"),
    "possible": ("possible", "möglich", "possible", "possibile"),
    "each": ("each {}", "je {}", "chaque {}", "ogni {}"),
    "all": ("all {}", "alle {}", "tous les {}", "tutti i {}"),
    "otherwise": ("otherwise", "sonst", "sinon", "altrimenti"),
    "retry": ("{} attempts", "{} Versuche", "{} tentatives", "{} tentativi"),
    "timeout": ("timeout {}", "Zeitlimit {}", "délai {}", "timeout {}"),
    "max_executions": ("max {}×", "max. {}×", "max {}×", "max {}×"),
    "concurrency": ("{} at once", "{} zugleich", "{} à la fois", "{} alla volta"),
    "max_in_flight": ("{} in flight", "{} unterwegs", "{} en cours", "{} in corso"),
    "rate": ("{} per {}", "{} pro {}", "{} par {}", "{} ogni {}"),
    "tolerant": ("may fail", "darf scheitern", "peut échouer", "può fallire"),
    "retried": ("retried {}×", "{}× wiederholt", "réessayé {}×", "ritentato {}×"),
    "confirm": ("confirm", "bestätigen", "confirmer", "conferma"),
    "anywhere": (
        "a tool may transfer",
        "Werkzeug kann übergeben",
        "un outil peut transférer",
        "uno strumento può trasferire",
    ),
    "conversation": (
        "Any agent may give the answer, and keep the conversation for the next message.",
        "Jeder Agent kann antworten und das Gespräch für die nächste Nachricht behalten.",
        "Chaque agent peut répondre et garder la conversation pour le message suivant.",
        "Ogni agente può rispondere e tenere la conversazione per il messaggio successivo.",
    ),
    "active": ("running", "läuft", "en cours", "in corso"),
    "done": ("ran", "gelaufen", "exécuté", "eseguito"),
    "failed": ("failed", "gescheitert", "échec", "fallito"),
    "waiting": ("waiting", "wartet", "en attente", "in attesa"),
    "stopped": ("cut off", "abgebrochen", "interrompu", "interrotto"),
    "idle": ("did not run", "nicht gelaufen", "non exécuté", "non eseguito"),
    "missed": ("not covered", "nicht abgedeckt", "non couvert", "non coperto"),
    "collapsed": (
        "Too large to lay out in full, so it is drawn collapsed.",
        "Zu groß für die volle Darstellung, daher eingeklappt.",
        "Trop grand pour être dessiné en entier, donc replié.",
        "Troppo grande per essere disegnato per intero, quindi compresso.",
    ),
}
# Control characters, lone surrogates and non-characters break XML or a terminal; bidi overrides disguise a name.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
MAX_LABEL = 200


def words_for(locale: str | None) -> dict[str, str]:
    column = next((_LANGUAGES.index(tag) for tag in locale_fallbacks(locale) if tag in _LANGUAGES), 0)
    return {key: texts[column] for key, texts in _WORDS.items()}


def in_locale(label: Label, locale: str | None) -> str:
    return label if isinstance(label, str) else label.in_locale(locale)


def printable(text: str, limit: int | None = MAX_LABEL) -> str:
    """One line, with what cannot be shown spelled as its escape."""
    text = _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
    return text if limit is None or len(text) <= limit else text[: limit - 1] + "…"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.{2 if seconds < 0.01 else 3}g} ms" if seconds >= 0.0001 else "<0.1 ms"
    return f"{seconds:.3g} s" if seconds < 600 else f"{seconds / 60:,.0f} min"
