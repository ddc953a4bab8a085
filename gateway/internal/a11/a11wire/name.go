package a11wire

// MaxName is the longest name of an action, port, node, header or attribute.
const MaxName = 255

// ValidName reports whether name is 1 to 255 of A-Z a-z 0-9 _ - #, with neither
// of the last two at an end.
func ValidName(name string) bool {
	return name != "" && ToName(name) == name
}

// ToName makes a valid name of text, with "_" for what cannot be in one.
func ToName(text string) string {
	if text == "" {
		return "_"
	}
	name := []byte(text[:min(len(text), MaxName)])
	for i, c := range name {
		inner := i > 0 && i < len(name)-1 && (c == '-' || c == '#')
		if valid := inner || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9'; !valid {
			name[i] = '_'
		}
	}
	return string(name)
}
