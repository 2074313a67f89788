# Only what differs from de.yml.
greeting: Grüezi und willkommen bei %{shop}!
