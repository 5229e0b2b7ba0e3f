title A recurrent network
input x[T,d] "the input at each step" = [[1, 0], [0, 1], [1, 1], [-1, 0], [0, -1], [1, -1], [0.5, 1], [-1, 1]]
input y[T] "the target at each step" = [0.5, -0.2, 0.4, -0.6, 0.1, 0.9, 0.2, -0.7]
param W[m,m] "weights from the last state" = [[0.5, -0.3], [0.2, 0.4]]
param U[m,d] "weights from the input" = [[0.6, 0.1], [-0.4, 0.7]]
param v[m] "weights of the prediction" = [1, -0.5], s[m] "the state before the first step" = [0, 0]
h[-1] = s
a[t] = W @ h[t-1] + U @ x[t]     # pre-activation
h[t] = tanh(a[t])                # the state
p = h @ v                        # a prediction at each step
loss L = sum((p - y)^2)/2        # squared error
