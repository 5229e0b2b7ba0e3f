title Long short-term memory
param X[T,B,d] "a batch of inputs at each step", W[d,4*m] "weights from the input"
param U[m,4*m] "weights from the last state", b[4*m] "biases"
H[-1] = 0
C[-1] = 0
Z[t] = X[t] @ W + H[t-1] @ U + b   # all four pre-activations
I[t] = sigmoid(Z[t, :, :m])        # input gate
F[t] = sigmoid(Z[t, :, m:2*m])     # forget gate
G[t] = tanh(Z[t, :, 2*m:3*m])      # candidate
O[t] = sigmoid(Z[t, :, 3*m:])      # output gate
C[t] = F[t]*C[t-1] + I[t]*G[t]     # the cell
H[t] = O[t]*tanh(C[t])             # the state
output Y = H[T-1]                  # the last state
