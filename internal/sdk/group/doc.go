// Package group holds the rules that every kind of consumer keeps for its group: where it starts,
// which of the group's settings apply, and which retry topics and retried messages are the group's.
// It takes and returns plain names, without the client's namespace, unless a name says "wire".
package group
