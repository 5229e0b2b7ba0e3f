title A network of any depth
input x[d] "the input" = [1, -0.5], y[d] "the target" = [0, 1]
param W[N,d,d] "each layer's weights" = [
    [[0.8, -0.4], [0.3, 0.9]], [[-0.6, 0.7], [0.5, 0.2]], [[0.9, 0.1], [-0.7, 0.6]],
    [[0.4, -0.8], [0.6, 0.5]], [[0.7, 0.3], [-0.2, 0.9]]]
param b[N,d] "each layer's biases" = [[0, 0.1], [0.1, 0], [0, -0.1], [0.2, 0], [0, 0.1]]
a[-1] = x
z[l] = W[l] @ a[l-1] + b[l]      # weighted input
a[l] = sigmoid(z[l])             # activation
loss C = sum((a[N-1] - y)^2)/2   # quadratic cost
