"""The methods of Chakrabarti, Dom and Indyk, as published."""
