"""The typed graph that every flow compiles into, and the compiler that makes and checks it."""
