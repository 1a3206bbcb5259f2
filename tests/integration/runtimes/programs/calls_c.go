// Spends its time in C, which Go runs on a stack of its own.
package main

// __attribute__((noipa)) static void spin(void) { for (volatile long n = 0; n < 1e9; n++); }
import "C"

//go:noinline
func priceOrder() { C.spin() }

func main() { priceOrder() }
