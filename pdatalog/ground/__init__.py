"""From rules and facts to the ground rules that the queries need."""
